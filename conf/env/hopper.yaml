kind: mujoco
id: Hopper-v5
