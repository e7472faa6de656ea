kind: mujoco
id: Swimmer-v5
kwargs: {} # with any, gymnasium steps the robot, more slowly
wrappers: []
