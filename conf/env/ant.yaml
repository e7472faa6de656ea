kind: mujoco
id: Ant-v5
kwargs: {} # with any, gymnasium steps the robot, more slowly
wrappers: []
