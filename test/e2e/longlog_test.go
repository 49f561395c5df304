package e2e

import (
	"strconv"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

func TestALongLogComesWholeWhereverItIs(t *testing.T) {
	t.Parallel()
	const lines = 200_000
	var want strings.Builder
	for n := range lines {
		want.WriteString(strconv.Itoa(n+1) + "\n")
	}
	h := lab.New(t, 1)
	h.Watch()
	inFolder := h.Submit("--gpus", "0", "--", "seq", strconv.Itoa(lines))
	elsewhere := h.Submit("--gpus", "0", "--output", "out.log", "--", "seq", strconv.Itoa(lines))
	check := func(id string) {
		t.Helper()
		h.AwaitJob(id, "succeeded")
		if r := h.Try("logs", id); r.Code != 0 || r.Stdout != want.String() {
			t.Errorf("job %s: exit %d after %d of %d bytes: %s", id, r.Code, len(r.Stdout), want.Len(), r.Stderr)
		}
	}
	check(inFolder)
	check(elsewhere)
	h.Write("state/jobs/"+elsewhere+"/output.log", strings.Repeat("not its log\n", lines))
	check(elsewhere)
}
