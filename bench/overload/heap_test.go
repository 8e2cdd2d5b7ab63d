package overload

import "math"

// A heap gives its values in the order of their keys.
type heap[T any] []keyed[T]

type keyed[T any] struct {
	key   float64
	value T
}

// least returns the least key, or infinity if the heap is empty.
func (h *heap[T]) least() float64 {
	if len(*h) == 0 {
		return math.Inf(1)
	}
	return (*h)[0].key
}

func (h *heap[T]) push(key float64, value T) {
	s := *h
	s = append(s, keyed[T]{key, value})
	for i := len(s) - 1; i > 0 && s[i].key < s[(i-1)/2].key; i = (i - 1) / 2 {
		s[i], s[(i-1)/2] = s[(i-1)/2], s[i]
	}
	*h = s
}

func (h *heap[T]) pop() T {
	s := *h
	value := s[0].value
	s[0] = s[len(s)-1]
	s = s[:len(s)-1]
	for i := 0; 2*i+1 < len(s); {
		child := 2*i + 1
		if child+1 < len(s) && s[child+1].key < s[child].key {
			child++
		}
		if s[i].key <= s[child].key {
			break
		}
		s[i], s[child] = s[child], s[i]
		i = child
	}
	*h = s
	return value
}
