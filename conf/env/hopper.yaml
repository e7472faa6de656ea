kind: mujoco
id: Hopper-v5
kwargs: {} # with any, gymnasium steps the robot, more slowly
wrappers: []
