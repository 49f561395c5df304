package config

import (
	"cmp"
	"slices"
	"strings"
)

// A RedisServer is a server that the config names.
type RedisServer struct {
	URL string
	// Place is the file, line and column where it is first named.
	Place string
}

// RedisServers lists each server once.
func (c *Config) RedisServers() []RedisServer { return c.redisServers }

func (st *Store) check(d *decoder, s section) {
	checkRedisURL(d, s, st.Redis)
	if st.KeyFile != "" && !s.hasSecret("redis") {
		d.failf(s.at("key_file"), "a fleet needs a Redis; add redis beside key_file")
	}
	if st.Strict && !s.hasSecret("redis") {
		d.failf(s.at("strict"), "strict needs a Redis; add redis beside it")
	}
	d.sharedRedis = s.hasSecret("redis")
}

func (p *Pool) check(d *decoder, s section)   { p.Redis = compatRedis(d, s, p.Redis) }
func (l *Lazydl) check(d *decoder, s section) { l.Redis = compatRedis(d, s, l.Redis) }

func compatRedis(d *decoder, s section, url string) string {
	checkRedisURL(d, s, url)
	if !s.hasSecret("redis") && !d.sharedRedis {
		d.failf(s.place(), "%s needs a Redis; set redis here or under store", s.name())
	}
	return cmp.Or(url, d.config.Store.Redis)
}

// checkRedisURL looks only at the scheme, and leaves the rest to the client.
func checkRedisURL(d *decoder, s section, url string) {
	if url == "" || slices.ContainsFunc(d.config.redisServers, func(r RedisServer) bool { return r.URL == url }) {
		return
	}
	if scheme, _, found := strings.Cut(url, "://"); !found || !strings.HasPrefix(scheme, "redis") && scheme != "unix" {
		d.failf(s.at("redis"), "redis takes a URL such as redis://127.0.0.1:6379/0, rediss://HOST or unix:///PATH")
		return
	}
	d.config.redisServers = append(d.config.redisServers, RedisServer{url, d.where(s.at("redis"))})
}
