// Package keyset ties the old scripts' Redis keys, which name no host, to the
// first host that uses them.
package keyset

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/internal/host/guard/foreign"
	"github.com/gpuwatch/gpuwatch/internal/redis/redisconn"
)

const version = 1

// ErrRefused is wrapped by the errors that say that a key set is not for this host.
var ErrRefused = errors.New("cannot use these keys")

// Placeholder in a prefix stands for the host's name.
const Placeholder = "{host}"

// Expand fills in a prefix.
func Expand(prefix, host string) string { return strings.ReplaceAll(prefix, Placeholder, host) }

type owner struct {
	Version int    `json:"version"`
	Host    string `json:"host"`
}

// claimScript returns the owner, and makes ARGV[1] that if the key is missing or invalid.
const claimScript = `
local value = redis.pcall('GET', KEYS[1])
local ok, owner = pcall(cjson.decode, value)
if ok and type(owner) == 'table' and type(owner.version) == 'number' then return value end
redis.call('SET', KEYS[1], ARGV[1])
return ARGV[1]`

// A Set is one host's access to a set of keys. It is not safe for concurrent use.
type Set struct {
	client    redis.UniversalClient
	breaker   *redisconn.Breaker
	claim     *redis.Script
	key, host string
}

// New returns the set whose owner is recorded under key.
func New(client redis.UniversalClient, key, host string) *Set {
	return &Set{client, redisconn.NewBreaker(client, key), redis.NewScript(claimScript), key, host}
}

// Use runs call if the set is this host's, or nobody's yet. It fails at once
// while Redis is known not to answer, which is assumed after any error of call
// that is not a reply from Redis.
func (s *Set) Use(ctx context.Context, call func() error) error {
	if _, cluster := s.client.(*redis.ClusterClient); cluster {
		return fmt.Errorf("%w: they cannot live in a Redis Cluster; give this section a redis of its own", ErrRefused)
	}
	var refusal error
	err := s.breaker.Do(func() error {
		me, _ := json.Marshal(owner{version, s.host}) // cannot fail
		value, err := s.claim.Run(ctx, s.client, []string{s.key}, me).Text()
		if err != nil {
			return err
		}
		if refusal = s.check(value); refusal != nil {
			return nil
		}
		return call()
	})
	return errors.Join(err, refusal)
}

func (s *Set) check(value string) error {
	var o owner
	err := json.Unmarshal([]byte(value), &o)
	switch {
	case o.Version > version:
		return fmt.Errorf("%w: %s has format version %d, and this gpuwatch reads only %d; upgrade it", ErrRefused, s.key, o.Version, version)
	case err != nil:
		return fmt.Errorf("%w: the key %s should name their host, but its value cannot be read; delete it", ErrRefused, s.key)
	case o.Host != s.host:
		return fmt.Errorf("%w: they belong to the host %q; put %s in the prefix, or delete the key %s if that host is gone",
			ErrRefused, foreign.Text(o.Host), Placeholder, s.key)
	}
	return nil
}
