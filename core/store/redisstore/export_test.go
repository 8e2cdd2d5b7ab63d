package redisstore

import (
	"time"

	"github.com/sluice/sluice/core/internal/remote"
)

const (
	MaxQueue    = remote.MaxQueue
	MaxBatchOps = remote.MaxBatchOps
	MaxWorkers  = remote.MaxWorkers
)

// SetCloseWait sets how long Close tries to write back.
func (s *Store) SetCloseWait(d time.Duration) { remote.Of(s).SetCloseWait(d) }

// Stall counts d as time in which the process had no core free.
func (s *Store) Stall(d time.Duration) { remote.Of(s).Stall(d) }
