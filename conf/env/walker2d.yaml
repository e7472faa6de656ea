kind: mujoco
id: Walker2d-v5
kwargs: {} # with any, gymnasium steps the robot, more slowly
wrappers: []
