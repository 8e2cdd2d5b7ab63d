-- Admits one request and then none for the window: a fixed window of one.
return use('fixed_window')
