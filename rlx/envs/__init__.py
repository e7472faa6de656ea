"""Tasks, and the batched simulators behind them."""
