kind: mujoco
id: Swimmer-v5
