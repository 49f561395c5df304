package logtail

import (
	"strings"
	"testing"
)

const traceback = "Traceback (most recent call last):\n  File \"train.py\", line 3, in <module>\n    main()\n"

func TestError(t *testing.T) {
	const oom = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
	for _, c := range []struct{ name, tail, want string }{
		{"exception", "epoch 1\n" + traceback + "KeyError: 'lr'\n", "KeyError: 'lr'"},
		{"exception of any name", traceback + "data.BadShard: 17\nwandb: syncing\n", "data.BadShard: 17"},
		{"after a bar", "\r 10%|#  | 1/10" + traceback + "Stop: now\n", "Stop: now"},
		{"advice follows", traceback + "RuntimeError: CUDA error: out of memory\nFor debugging pass CUDA_LAUNCH_BLOCKING=1\n", "RuntimeError: CUDA error: out of memory"},
		{"the later of two", traceback + oom + "\n" + traceback + "ValueError: no batch fits\n", "ValueError: no batch fits"},
		{"torchrun", "[rank1]: Traceback (most recent call last):\n[rank1]:   File \"t.py\"\n[rank1]: " + oom + "\n" + traceback +
			"torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n" + strings.Repeat("=====\n", 40), oom},
		{"only a launcher's", traceback + "subprocess.CalledProcessError: exit status 1\n", "subprocess.CalledProcessError: exit status 1"},
		{"colours", "\x1b[1;35mKeyError\x1b[0m: \x1b[35m'lr'\x1b[0m\r\n", "KeyError: 'lr'"},
		{"shell", "run.sh: line 2: pyhton: command not found\ndone\n", "run.sh: line 2: pyhton: command not found"},
		{"it went on", traceback + "OSError: busy\n" + strings.Repeat("step\n", 30), ""},
		{"none", "step 1\n", ""},
	} {
		if got := Error(Lines(c.tail)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestLast(t *testing.T) {
	for tail, want := range map[string]string{
		"":                       "",
		"one\ntwo\n\n":           "two",
		"go\n\r1/9\r2/9\r   \r":  "2/9",
		"\r1/2\n\r3/9\x1b[A":     "3/9",
		"1/9\b\b\b2/9":           "2/9",
		"\x1b]0;title\aa\x00b":   `a\x00b`,
		strings.Repeat("é", 300): strings.Repeat("é", 100) + "…",
	} {
		if got := Last(Lines(tail)); got != want {
			t.Errorf("%q: got %q, want %q", tail, got, want)
		}
	}
}
