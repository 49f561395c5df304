package web

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"
)

// ttlFromCost keeps an answer for a hundred times as long as it took to make.
const ttlFromCost = 0

// cached serves the JSON of what load returns. All visitors share an answer for
// as long as ttl says, and load never runs twice at once.
func cached[T any](ttl time.Duration, load func(context.Context) (T, error)) http.HandlerFunc {
	const maxTTL = 10 * time.Minute
	var (
		lock    = make(chan struct{}, 1) // a lock that a visitor can give up on
		body    []byte
		expires time.Time
	)
	answer := func(ctx context.Context) ([]byte, error) {
		select {
		case lock <- struct{}{}:
			defer func() { <-lock }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		began := time.Now()
		if began.Before(expires) {
			return body, nil
		}
		value, err := load(ctx)
		if err == nil {
			body, err = json.Marshal(value)
		}
		if err == nil {
			expires = time.Now().Add(cmp.Or(ttl, min(100*time.Since(began), maxTTL)))
		}
		return body, err
	}
	return func(out http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), watcherTimeout)
		defer cancel()
		body, err := answer(ctx)
		if err != nil {
			http.Error(out, err.Error(), http.StatusServiceUnavailable)
			return
		}
		out.Header().Set("Content-Type", "application/json")
		_, _ = out.Write(body) // the visitor has left
	}
}
