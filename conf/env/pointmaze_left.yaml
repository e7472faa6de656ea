kind: transfer
id: PointMazeLeft
