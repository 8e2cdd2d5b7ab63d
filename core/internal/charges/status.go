package charges

// Status returns the status that the handler has set, or 0. The bill may be nil.
func (b *Bill) Status() int {
	if b == nil {
		return 0
	}
	return int(b.status.Load())
}
