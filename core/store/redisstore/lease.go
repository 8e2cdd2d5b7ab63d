package redisstore

import "time"

// Lease returns [Config.Lease], or its default. A limiter calls it; a service need not.
func (s *Store) Lease() time.Duration { return s.lease }
