"""From flows to named columns, and the windows behind them."""
