kind: mujoco
id: HalfCheetah-v5
