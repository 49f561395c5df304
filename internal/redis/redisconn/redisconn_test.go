package redisconn_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/internal/redis/redisconn"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	} else if strings.Contains(err.Error(), "hunter") {
		t.Errorf("the password shows in %q", err)
	}
}

func roundTrip(t *testing.T, client redis.UniversalClient, key string) {
	t.Helper()
	if err := client.Set(t.Context(), key, "here", 0).Err(); err != nil {
		t.Fatal(err)
	}
	if got := client.Get(t.Context(), key).Val(); got != "here" {
		t.Fatalf("read back %q", got)
	}
}

func TestDescribeLeavesOutTheLogin(t *testing.T) {
	for url, want := range map[string]string{
		"redis://db":                       "redis://db:6379",
		"redis://hunter2@db/":              "redis://db:6379",
		"rediss://lab:hunter@2@[::1]/3":    "rediss://[::1]:6379/3",
		"unix://:hunter2@/run/r.sock?db=2": "unix:///run/r.sock?db=2",
		"unix:///run/redis@lab.sock":       "unix:///run/redis@lab.sock",
		"redis+cluster://:hunter2@a,b:7":   "redis+cluster://a:6379,b:7",
		"redis://:hunter/2@db":             "a malformed Redis URL",

		"rediss+sentinel://a,b:7/main/1?sentinel_password=hunter2": "rediss+sentinel://a:26379,b:7/main/1",
	} {
		if got := redisconn.Describe(url); got != want {
			t.Errorf("Describe(%q) = %q, want %q", url, got, want)
		}
	}
}

func TestAMalformedURLIsExplainedAndNotQuoted(t *testing.T) {
	for url, want := range map[string]string{
		"hunter2@db:6379":                      "must start with redis://",
		"redis://:hunter/2@db":                 "%2F",
		"redis://lab:12?hunter@db":             "%3F",
		"redis://:hunter%zz@db":                "%25",
		"redis://lab:hunter2":                  "HOST:PORT",
		"redis://db:99999":                     "HOST:PORT",
		"redis://":                             "HOST:PORT",
		"redis://a,b":                          "several hosts",
		"redis://db/hunter2":                   "must be a number",
		"redis://db?password=hunter2":          "unknown option",
		"redis://db?ca=ca.pem":                 "need TLS",
		"rediss://db?cert=c.pem":               "go together",
		"rediss://:hunter2@db?ca=absent.pem":   "absent.pem",
		"rediss://db?ca=url.go":                "no PEM certificate",
		"redis://db?sentinel_password=hunter2": "need redis+sentinel://",
		"redis+sentinel://:hunter2@a,b":        "master's name",
		"redis+cluster://a/1":                  "only database 0",
		"unix://run/r.sock":                    "absolute",
		"unix://":                              "path is missing",
	} {
		_, err := redisconn.Open(url)
		wantError(t, err, want)
		wantError(t, redisconn.Scrub(fmt.Errorf("opening %s failed", url), url), "opening")
	}
}

func TestEachWayToConnect(t *testing.T) {
	t.Parallel()
	guarded := redisserver.Start(t, "--requirepass", "hunter/2+")
	for name, url := range map[string]string{
		"database": redisserver.Start(t).URL() + "/3",
		"password": "redis://:hunter%2F2+@" + guarded.Addr(),
		"ACL user": redisserver.StartACL(t, "lab", "hunter2", "~*", "+@all").URL(),
		"socket":   redisserver.StartUnix(t).URL() + "?db=1",
		"TLS":      redisserver.StartTLS(t).URL(),
	} {
		t.Run(name, func(t *testing.T) { roundTrip(t, redisserver.Connect(t, url), "key") })
	}
}

func TestARefusalSaysWhatToDoAndHidesThePassword(t *testing.T) {
	t.Parallel()
	guarded := redisserver.Start(t, "--requirepass", "right")
	// A server that knows no such command repeats its arguments.
	echoing := redisserver.Start(t, "--rename-command", "HELLO", "", "--rename-command", "AUTH", "")
	for url, want := range map[string]string{
		guarded.URL():                                "put the password in the URL",
		"redis://:hunter2@" + guarded.Addr():         "WRONGPASS",
		"redis://:hunter2@" + echoing.Addr():         "***",
		"rediss://" + redisserver.StartTLS(t).Addr(): "?ca=FILE",
	} {
		client := redisserver.Connect(t, url)
		wantError(t, client.Get(t.Context(), "key").Err(), want)
		pipe := client.Pipeline()
		pipe.Get(t.Context(), "key")
		_, err := pipe.Exec(t.Context())
		wantError(t, err, want)
	}
}

func TestADeadlineEndsTheWaitForAFrozenServer(t *testing.T) {
	t.Parallel()
	server := redisserver.Start(t)
	client := server.Client()
	roundTrip(t, client, "key")
	server.Freeze()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	// Only the deadline can end a pop that has no time limit of its own.
	if err := client.BRPop(ctx, 0, "list").Err(); err == nil || errors.Is(err, redis.Nil) {
		t.Errorf("got %v, want a time-out", err)
	}
	server.Thaw()
	roundTrip(t, client, "key")
}

func TestAClientFollowsSentinelFailovers(t *testing.T) {
	t.Parallel()
	group := redisserver.StartSentinel(t)
	client := group.Client()
	roundTrip(t, client, "kept")
	group.StopReplicating()
	roundTrip(t, client, "lost")
	group.Failover()
	testkit.Eventually(t, "the new master takes writes", func() bool { return client.Incr(t.Context(), "n").Err() == nil })
	if kept, lost := client.Exists(t.Context(), "kept").Val(), client.Exists(t.Context(), "lost").Val(); kept != 1 || lost != 0 {
		t.Errorf("after the failover, kept exists: %d, lost exists: %d", kept, lost)
	}
	_, err := redisconn.Advise(t.Context(), redisserver.Connect(t, strings.NewReplacer("+sentinel", "", "/main", "").Replace(group.URL())))
	wantError(t, err, "redis+sentinel://")
}

func TestACluster(t *testing.T) {
	t.Parallel()
	cluster := redisserver.StartCluster(t)
	client := cluster.Client()
	for _, key := range []string{"a", "b", "c"} { // one on each node
		roundTrip(t, client, key)
	}
	cluster.Nodes[2].Do("config", "set", "maxmemory-policy", "allkeys-lru")
	if warnings, err := redisconn.Advise(t.Context(), client); err != nil || len(warnings) != 2 {
		t.Errorf("got %q, %v; want each of two warnings once", warnings, err)
	}

	plain := cluster.Nodes[0].Client()
	wantError(t, plain.Get(t.Context(), "a").Err(), "redis+cluster://")
	_, err := redisconn.Advise(t.Context(), plain)
	wantError(t, err, "redis+cluster://")
	if !redisconn.IsCluster(cluster.URL()) || redisconn.IsCluster(cluster.Nodes[0].URL()) {
		t.Error("IsCluster does not go by the URL")
	}
}

func TestAdvise(t *testing.T) {
	t.Parallel()
	durable := redisserver.Start(t, "--appendonly", "yes")
	for want, server := range map[string]*redisserver.Server{
		"":                 durable,
		"appendonly yes":   redisserver.Start(t),
		"allkeys-lru":      redisserver.Start(t, "--appendonly", "yes", "--maxmemory-policy", "allkeys-lru"),
		"is a replica":     redisserver.Start(t, "--appendonly", "yes", "--replicaof", "127.0.0.1", redisserver.StartTLS(t).Port()),
		"may not run INFO": redisserver.StartACL(t, "lab", "hunter2", "~*", "+@all", "-info"),
	} {
		warnings, err := redisconn.Advise(t.Context(), server.Client())
		if err != nil || len(warnings) != min(len(want), 1) || !strings.Contains(strings.Join(warnings, ""), want) {
			t.Errorf("got %q, %v; want only a warning with %q", warnings, err, want)
		}
	}
	durable.Kill()
	_, err := redisconn.Advise(t.Context(), durable.Client())
	wantError(t, err, "connection refused")
}
