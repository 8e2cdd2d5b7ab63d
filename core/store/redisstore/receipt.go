package redisstore

import (
	"crypto/rand"
	_ "embed" // for the scripts
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/luascripts"
)

// A write-back can carry a whole outage's usage, which is too much to give up when its
// connection fails. So its call leaves a receipt in Redis, and after a failure the store
// asks for that. The inquiry either finds the call's reply or stops the call from ever
// running, and only then are the operations sent again.

const (
	// receiptLife is how long Redis keeps a receipt. The store stops asking after
	// inquireFor, so that it cannot take a receipt that has expired for a call that has not run.
	receiptLife = 10 * time.Minute
	inquireFor  = 9 * time.Minute
	// fenceLife is how long a call that has not run is kept from running. It is
	// longer than TCP keeps trying to deliver one.
	fenceLife = time.Hour

	// These are the receipts that hold no reply.
	receiptNotRun = ""
	receiptFailed = "?"
)

var (
	//go:embed receipt.lua
	receiptSource string
	//go:embed inquire.lua
	inquireSource string

	// receiptScript is the counters' script inside receipt.lua, which hides the last key from it.
	receiptScript = newScript(fmt.Sprintf(
		"local receipt, life, KEYS = KEYS[#KEYS], %d, { unpack(KEYS, 1, #KEYS - 1) }\nlocal function run()\n%s\nend\n%s",
		receiptLife.Milliseconds(), luascripts.Source(), receiptSource))

	errNotRun = errors.New("redisstore: the call did not reach Redis")
)

// askForReceipt makes j's call leave a receipt, under the hash tag of its first key.
// A server that takes only one key in a call cannot keep one.
func (j *job) askForReceipt() {
	if j.grain < byKey {
		j.receipt = byTag.group(j.keys[0]) + "}:receipt-" + rand.Text()
	}
}

// canInquire reports whether a receipt may settle the doubt that err leaves about j.
func (j *job) canInquire(err error) bool {
	_, inDoubt := errors.AsType[doubtError](err)
	return inDoubt && j.receipt != ""
}

// inquire finds out what became of a job whose call has failed with doubt. It returns
// nil if the job now has its results, errNotRun, or else doubt.
func (j *job) inquire(doubt error) error {
	s := j.lane.store
	end := j.deadline.at.Add(inquireFor - s.timeout)
	for time.Now().Before(end) {
		if receipt, err := j.readReceipt(); err == nil {
			switch {
			case receipt == receiptNotRun && time.Now().Before(end):
				return errNotRun
			case receipt == receiptFailed || (&call{jobs: []*job{j}}).decode(receipt) != nil:
				return doubt
			}
			return nil
		}
		select {
		case <-s.ctx.Done():
			return doubt
		case <-time.After(probeEvery):
		}
	}
	return doubt
}

func (j *job) readReceipt() (string, error) {
	s := j.lane.store
	lane, server := s.router.lane(j.receipt), s.client
	if s.router.ring != nil {
		// A Ring moves the keys of a shard that is down, and the receipt does not follow them.
		lane, server = j.lane, j.lane.server()
	}
	if lane.isDown() {
		return "", errTimeout
	}
	client, ctx, cancel := s.wire(server)
	defer cancel()
	cmd := redis.NewStringCmd(ctx, "eval", inquireSource, 1, j.receipt, fenceLife.Milliseconds())
	cmd.SetFirstKeyPos(3)
	err := client.Process(ctx, cmd)
	return cmd.Val(), err
}
