// Package redisconn turns a URL into a Redis client that is quiet, keeps its
// deadlines, and lets no password into an error.
package redisconn

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"
)

var disableLogging = sync.OnceFunc(logging.Disable)

// Open returns a client for a server, a Sentinel group or a Cluster. It reads
// the TLS files that the URL names, and connects only when first used.
//
// A command whose reply was lost is sent again, so each must be safe to repeat.
func Open(url string) (redis.UniversalClient, error) {
	t, err := parse(url)
	if err != nil {
		return nil, fmt.Errorf("bad Redis URL: %w", err)
	}
	tlsConfig, err := t.tlsConfig()
	if err != nil {
		return nil, t.explain(fmt.Errorf("TLS for %s: %w", t, err))
	}
	disableLogging()
	client := redis.NewUniversalClient(&redis.UniversalOptions{
		Addrs:            t.addrs,
		MasterName:       t.master,
		IsClusterMode:    t.topology == cluster,
		DB:               t.db,
		Username:         t.user,
		Password:         t.password,
		SentinelUsername: t.sentinelUser,
		SentinelPassword: t.sentinelPassword,
		TLSConfig:        tlsConfig,

		ContextTimeoutEnabled: true,
		// Callers retry by themselves, so a failure is returned at once.
		MaxRetries:         1,
		DialerRetries:      1,
		DialerRetryTimeout: time.Millisecond,
		// Each of these would cost a round trip on every new connection.
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
	client.AddHook(explainer{t})
	return client, nil
}

// Describe names the server at url, without the login.
func Describe(url string) string {
	t, err := parse(url)
	if err != nil {
		return "a malformed Redis URL"
	}
	return t.String()
}

// IsCluster reports whether url names a Cluster.
func IsCluster(url string) bool {
	t, err := parse(url)
	return err == nil && t.topology == cluster
}

// tlsConfig leaves ServerName empty, so that each node is checked against the
// name by which it is dialled.
func (t *target) tlsConfig() (*tls.Config, error) {
	if !t.tls {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if t.ca != "" {
		pem, err := os.ReadFile(t.ca)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, errors.New(t.ca + " holds no PEM certificate")
		}
	}
	if t.cert != "" {
		pair, err := tls.LoadX509KeyPair(t.cert, t.key)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
