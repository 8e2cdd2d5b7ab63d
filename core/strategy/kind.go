package strategy

import "iter"

// A Kind names a strategy. Each strategy's file declares its own, with the next free number.
type Kind uint8

// A definition is what a strategy's file says of it.
type definition struct {
	strategy
	name   string // of the Go and Lua files
	code   string // in storage keys, so never to be changed
	bucket bool   // see IsBucket
	adds   bool   // see Adds
}

var kinds [32]definition

func define(k Kind, d definition) {
	if kinds[k].strategy != nil {
		panic("strategy: " + d.name + " has the Kind of " + kinds[k].name)
	}
	kinds[k] = d
}

// Kinds yields every strategy, in order.
func Kinds() iter.Seq[Kind] {
	return func(yield func(Kind) bool) {
		for k := range kinds {
			if kinds[k].strategy != nil && !yield(Kind(k)) {
				return
			}
		}
	}
}

// String returns the name of the strategy's Go and Lua files.
func (k Kind) String() string { return kinds[k].name }

// Code returns the strategy's abbreviation in storage keys.
func (k Kind) Code() string { return kinds[k].code }

// IsBucket reports whether usage drains evenly, and not all at once.
func (k Kind) IsBucket() bool { return kinds[k].bucket }

// Adds reports whether spending two costs at one time, where both fit, leaves
// the same state as spending their sum.
func (k Kind) Adds() bool { return kinds[k].adds }
