package redisstore

import (
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/internal/remote"
	"github.com/sluice/sluice/core/store/driver"
)

const (
	MaxQueue    = remote.MaxQueue
	MaxBatchOps = remote.MaxBatchOps
	MaxWorkers  = remote.MaxWorkers
)

// NewDriver returns the driver that New would use.
func NewDriver(client redis.UniversalClient, config Config) driver.Driver {
	d, _ := newDriver(client, config)
	return d
}

// SetCloseWait sets how long Close tries to write back.
func (s *Store) SetCloseWait(d time.Duration) { remote.Of(s).SetCloseWait(d) }

// Stall counts d as time in which the process had no core free.
func (s *Store) Stall(d time.Duration) { remote.Of(s).Stall(d) }
