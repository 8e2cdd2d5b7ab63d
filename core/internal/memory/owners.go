package memory

// maxOwners is how many counters a shard tells apart. Any more count as the last.
const maxOwners = 64

// owners counts a shard's keys by their counter, so that a flood under one rule
// pays with that rule's keys.
type owners []owner

type owner struct {
	counter uint64 // its hash
	keys    int
}

// add counts one more key of the counter, and returns the owner's place.
func (o *owners) add(counter uint64) int {
	place := len(*o)
	for i, owner := range *o {
		if owner.counter == counter {
			place = i
			break
		}
		if owner.keys == 0 {
			place = i
		}
	}
	if place = min(place, maxOwners-1); place == len(*o) {
		*o = append(*o, owner{})
	}
	(*o)[place].counter = counter
	(*o)[place].keys++
	return place
}

// largest returns the place of the owner with the most keys.
func (o owners) largest() (place int) {
	for i := range o {
		if o[i].keys > o[place].keys {
			place = i
		}
	}
	return place
}

// shelters reports whether a key of an owner that is not the largest outlasts all of
// that one's counts. It does if it has used half of its limit, or if its owner has
// too small a part of the shard's keys to be the cause of the shortage.
func (o owners) shelters(place int, w worth, keys int) bool {
	return w >= exhausted/2 || o[place].keys < keys/8
}
