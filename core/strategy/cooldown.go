package strategy

// Cooldown admits one request and then none for Window: a fixed window of one.
const Cooldown Kind = 7

type cooldown struct{ fixedWindow }

func init() {
	define(Cooldown, definition{strategy: cooldown{}, name: "cooldown", code: "cd", adds: true})
}
