-- Admits one request and then none for the window: a fixed window of one.
cooldown.turn = fixed_window.turn
cooldown.spend = fixed_window.spend
cooldown.draw = fixed_window.draw
cooldown.restore = fixed_window.restore
cooldown.refund = fixed_window.refund
