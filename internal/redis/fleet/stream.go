package fleet

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// streamStart is the cursor before all entries.
	streamStart = "0-0"
	// pageSize is the most entries in one read.
	pageSize = 256
	// waitBeats is how long a read waits for news.
	waitBeats = 2
)

// An entry is a sealed record in a stream, under its author's id.
type entry struct{ id, author, record string }

// read returns a page of the entries after cursor. With wait it blocks for a
// while if there are none, and only its deadline interrupts that.
func (n *Node) read(ctx context.Context, stream, cursor string, wait bool) ([]entry, error) {
	block := time.Duration(-1)
	if wait {
		block = waitBeats * n.opts.Beat
	}
	ctx, cancel := context.WithTimeout(ctx, block+commandTimeout)
	defer cancel()
	streams, err := n.client.XRead(ctx, &redis.XReadArgs{Streams: []string{stream, cursor}, Count: pageSize, Block: block}).Result()
	if errors.Is(err, redis.Nil) {
		return nil, nil
	}
	var entries []entry
	for _, s := range streams {
		for _, m := range s.Messages {
			e := entry{id: m.ID}
			for author, value := range m.Values {
				e.author = author
				e.record, _ = value.(string)
			}
			entries = append(entries, e)
		}
	}
	return entries, err
}

// discard removes invalid data from a stream. If that fails, the next reader does it.
func (n *Node) discard(ctx context.Context, stream string, ids []string) {
	if len(ids) > 0 {
		n.client.XDel(ctx, stream, ids...)
		n.reportInvalidData()
	}
}

// repair removes the shared keys of a wrong type if that is what err complains
// of, and reports whether it did.
func (n *Node) repair(err error) bool {
	if !isWrongType(err) {
		return false
	}
	ctx, cancel := context.WithTimeout(n.ctx, commandTimeout)
	defer cancel()
	if n.run(ctx, repairScript).Err() != nil {
		return false
	}
	n.reportInvalidData()
	return true
}

// isWrongType looks past the prefix, which older servers change in scripts.
func isWrongType(err error) bool { return err != nil && strings.Contains(err.Error(), "WRONGTYPE") }

// compareEntries orders two entry ids, which are decimal pairs such as 17-0.
func compareEntries(a, b string) int {
	aTime, _, _ := strings.Cut(a, "-")
	bTime, _, _ := strings.Cut(b, "-")
	return cmp.Or(cmp.Compare(len(aTime), len(bTime)), cmp.Compare(aTime, bTime), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}
