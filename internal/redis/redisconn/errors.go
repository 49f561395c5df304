package redisconn

import (
	"context"
	"crypto/x509"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

// Scrub returns err without url and its passwords in the text. The errors of
// commands sent through a client from Open have been through it already.
func Scrub(err error, url string) error {
	if err == nil {
		return nil
	}
	if url != "" {
		err = reword(err, strings.ReplaceAll(err.Error(), url, Describe(url)))
	}
	if t, parseErr := parse(url); parseErr == nil {
		return t.explain(err)
	}
	return err
}

// explain hides the passwords, makes the server's words safe to show, and adds
// the way out where the URL is to blame.
func (t *target) explain(err error) error {
	if err == nil || errors.Is(err, redis.Nil) {
		return err
	}
	message := err.Error()
	for _, secret := range t.secrets() {
		message = strings.ReplaceAll(message, secret, "***")
	}
	if hint := t.hint(err); !strings.Contains(message, hint) {
		message += " (" + hint + ")"
	}
	return reword(err, text.Line(message))
}

func (t *target) hint(err error) string {
	_, moved := redis.IsMovedError(err)
	switch {
	case t.topology != cluster && (moved || redis.HasErrorPrefix(err, "CROSSSLOT")):
		return clusterHint
	case redis.HasErrorPrefix(err, "NOAUTH"):
		return "put the password in the URL, after a colon and before @HOST"
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return "name the CA's certificate in the URL, with ?ca=FILE"
	}
	return ""
}

const clusterHint = "this server is part of a Cluster: start the URL with redis+cluster://"

// A rewordedError has new words, and is still its cause to errors.Is and errors.As.
type rewordedError struct {
	message string
	cause   error
}

func (e *rewordedError) Error() string { return e.message }
func (e *rewordedError) Unwrap() error { return e.cause }

func reword(err error, message string) error {
	if message == err.Error() {
		return err
	}
	return &rewordedError{message, err}
}

// An explainer is the hook that passes every error of a client through explain.
type explainer struct{ *target }

func (explainer) DialHook(next redis.DialHook) redis.DialHook { return next }

func (e explainer) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error { return e.explain(next(ctx, cmd)) }
}

func (e explainer) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		err := next(ctx, cmds)
		for _, cmd := range cmds {
			cmd.SetErr(e.explain(cmd.Err()))
		}
		return e.explain(err)
	}
}
