package redisstore

import "time"

const (
	MaxQueue    = maxQueue
	MaxBatchOps = maxBatchOps
	MaxWorkers  = maxWorkers
)

// ReceiptScript returns the script of a write-back, and its digest.
func ReceiptScript() (source, sha string) { return receiptScript.source, receiptScript.sha }

// SetCloseWait sets how long Close tries to write back.
func (s *Store) SetCloseWait(d time.Duration) { s.writer.closeWait = d }

// Stall counts d as time in which the process had no core free.
func (s *Store) Stall(d time.Duration) { s.stalls.sum.Add(int64(d)) }
