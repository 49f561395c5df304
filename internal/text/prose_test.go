package text_test

import (
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

func TestProse(t *testing.T) {
	for _, c := range [][2]string{
		{text.GPUsInProse([]int{1}), "GPU 1"},
		{text.GPUsInProse([]int{6, 7}), "GPUs 6 and 7"},
		{text.GPUsInProse([]int{0, 1, 2, 3}), "GPUs 0-3"},
		{text.GPUsInProse([]int{0, 2, 3, 4, 6, 7}), "GPUs 0, 2-4, 6 and 7"},
		{text.Shorten("it fits", 7), "it fits"},
		{text.Shorten("job 1 failed: segmentation fault", 20), "job 1 failed…"},
		{text.Shorten("job 1 failed badly", 15), "job 1 failed…"},
		{text.Shorten("研究員研究員", 10), "研究…"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
