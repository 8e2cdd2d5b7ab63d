package redisstore

import "time"

const (
	MaxQueue    = maxQueue
	MaxBatchOps = maxBatchOps
	MaxWorkers  = maxWorkers
)

// Stall counts d as time in which the process had no core free.
func (s *Store) Stall(d time.Duration) { s.stalls.sum.Add(int64(d)) }
