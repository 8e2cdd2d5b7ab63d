package strategy

// cooldown admits one request and then none for Window: a fixed window of one.
type cooldown struct{ fixedWindow }
