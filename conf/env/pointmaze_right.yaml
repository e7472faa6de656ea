kind: transfer
id: PointMazeRight
