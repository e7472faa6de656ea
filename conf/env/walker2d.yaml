kind: mujoco
id: Walker2d-v5
