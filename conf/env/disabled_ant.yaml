kind: transfer
id: DisabledAnt
