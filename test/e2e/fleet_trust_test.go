package e2e

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

func TestFleetJobIsItsOwnersAlone(t *testing.T) {
	t.Parallel()
	fleetNeedsRoot(t)
	const alice, bob = 1, 2 // accounts that every Linux has
	f := newFleetLab(t, redisserver.Start(t).URL(), "")
	owner, host := f.join(1), f.join(1)

	// On the third host only bob runs a watcher, which to alice is as good as no account.
	personal := f.machine(1).As(bob, bob)
	key, err := os.ReadFile(f.keyFile)
	if err != nil {
		t.Fatal(err)
	}
	personal.Start(personal.Program("sh", "-c", `umask 077; printf %s "$0" >key`, string(key))).Wait()
	f.configure(personal, "gpu03", personal.Path("key"))
	personal.Watch()
	awaitFleetHost(owner, "gpu03", false)
	owner.As(alice, alice).Refused(1, "its watcher serves only", "submit", "--host", "gpu03", "--", "true")
	const nameless = 54321
	owner.As(nameless, nameless).Refused(1, "there is no user", "submit", "--host", "gpu02", "--", "true")

	fleetOccupy(owner, "1", "free")
	id := fleetJob(owner.As(alice, alice), "any", "id -u; echo >began; "+lab.Until("end"))
	owner.AwaitFile("began")
	ref := "gpu01:" + id
	for _, from := range []*lab.Host{host.As(bob, bob), personal} {
		for _, verb := range []string{"cancel", "retry", "logs"} {
			from.Refused(1, "or root may", verb, ref)
		}
		if listed := from.Run("queue", "--fleet", "--json"); strings.Contains(listed, "id -u") {
			t.Errorf("another user sees the command: %s", listed)
		}
	}
	host.As(bob, bob).Refused(1, "or root may", "cancel", "1")
	if uid, where := host.As(alice, alice).Run("logs", ref), owner.Job(id).Host; uid != "1" || where != "gpu02" {
		t.Errorf("it runs as uid %s on %s", uid, where)
	}
	host.As(alice, alice).Run("cancel", ref)
	owner.AwaitJob(id, "cancelled")
}

func TestPromise6RedisRunsAndRevealsNothing(t *testing.T) {
	t.Parallel()
	server := redisserver.Start(t, documentedFleetACL(t)...)
	tap := startRedisTap(t, server.Addr())
	f := newFleetLab(t, "redis://gpuwatch:PASSWORD@"+tap.address, "")
	owner, host := f.join(1), f.join(1)
	const variable, argument, output = "a-secret-of-the-environment", "a-secret-of-the-command", "a-secret-of-the-output"
	owner.Env = append(owner.Env, "TOKEN="+variable)
	owner.Write("words", strings.Repeat(output+"\n", 1000)) // long enough for a large letter

	id := fleetJob(owner, "gpu02", ": "+argument+"; cat words; echo ran >>ran; "+lab.Until("end"), "--name", "train")
	fleetAwaitLines(owner, "ran", 1)
	fleetAwaitOutput(host, "logs gpu01:"+id, output)
	fleetAwaitOutput(host, "queue --fleet --json", argument)
	host.Run("cancel", "gpu01:"+id)
	owner.AwaitJob(id, "cancelled")
	captured := tap.commands()

	// The bid, its assignment and the cancel come again, also to a watcher that has forgotten them.
	owner.Run("retry", id)
	fleetAwaitLines(owner, "ran", 2)
	client := server.Client()
	replay := func() {
		for _, words := range captured {
			if words[0] == "xadd" || words[0] == "evalsha" {
				client.Do(t.Context(), words...)
			}
		}
		awaitFleetHost(host, "gpu01", false)
		fleetAwaitOutput(host, "logs gpu01:"+id, output) // both have read their letters by then
	}
	replay()
	for _, h := range f.hosts {
		h.Watcher().Kill()
		h.Watch()
	}
	replay()
	owner.Write("end", "")
	owner.Run("wait", "--job", id)
	if ran, guests := owner.Read("ran"), host.Jobs(); ran != "ran\nran\n" || len(guests) != 2 {
		t.Errorf("it ran as %q, and the host has %+v", ran, guests)
	}

	var all []byte
	for _, words := range tap.commands() {
		all = fmt.Appendln(all, words...)
	}
	if !bytes.Contains(all, []byte(":inbox:")) {
		t.Error("the tap has seen no letter")
	}
	for _, secret := range []string{variable, argument, output, owner.Dir} {
		if slices.ContainsFunc(disguises(secret, 2), func(form string) bool { return bytes.Contains(all, []byte(form)) }) {
			t.Errorf("Redis was sent %q", secret)
		}
	}
	if denied, err := client.ACLLog(t.Context(), 1).Result(); err != nil || len(denied) > 0 {
		t.Errorf("the ACL of the docs should do, and gives %v", err)
		for _, entry := range denied {
			t.Logf("denied: %+v", *entry)
		}
	}
}

// documentedFleetACL returns the docs' line for redis.conf as arguments.
func documentedFleetACL(t *testing.T) []string {
	page, err := os.ReadFile("../../docs/fleet.md")
	_, rules, found := strings.Cut(string(page), "\nuser gpuwatch ")
	if !found {
		t.Fatalf("the docs have no ACL: %v", err)
	}
	rules, _, _ = strings.Cut(rules, "\n")
	return append([]string{"--user", "gpuwatch"}, strings.Fields(rules)...)
}

// disguises returns what shows of a text inside up to so many layers of base64.
func disguises(text string, layers int) []string {
	forms := []string{text}
	for shift := 0; layers > 0 && shift < 3; shift++ {
		whole := text[shift : shift+(len(text)-shift)/3*3]
		forms = append(forms, disguises(base64.StdEncoding.EncodeToString([]byte(whole)), layers-1)...)
	}
	return forms
}

// A redisTap stands before a test's Redis, and keeps every command that it is sent.
type redisTap struct {
	address string
	mu      sync.Mutex
	seen    [][]any
}

func startRedisTap(t *testing.T, server string) *redisTap {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	tap := &redisTap{address: listener.Addr().String()}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go tap.relay(client, server)
		}
	}()
	return tap
}

func (tap *redisTap) relay(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	go func() { _, _ = io.Copy(client, server) }()
	in := bufio.NewReader(io.TeeReader(client, server))
	for {
		var count, size int
		if _, err := fmt.Fscanf(in, "*%d\n", &count); err != nil {
			return
		}
		words := make([]any, count)
		for i := range words {
			_, _ = fmt.Fscanf(in, "$%d\n", &size)
			word := make([]byte, size+len("\r\n"))
			if _, err := io.ReadFull(in, word); err != nil {
				return
			}
			words[i] = string(word[:size])
		}
		tap.mu.Lock()
		tap.seen = append(tap.seen, words)
		tap.mu.Unlock()
	}
}

func (tap *redisTap) commands() [][]any {
	tap.mu.Lock()
	defer tap.mu.Unlock()
	return slices.Clone(tap.seen)
}
