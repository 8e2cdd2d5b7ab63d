package redisstore

const (
	MaxQueue    = maxQueue
	MaxBatchOps = maxBatchOps
	MaxWorkers  = maxWorkers
)
