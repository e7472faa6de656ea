kind: transfer
id: TransferAnt
