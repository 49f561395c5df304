package chaos

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
)

const stateFile = "state/state.db"

// deleteState deletes the state file under the watcher. Until that has written
// it again, no other has the state, so it is spared from being killed.
func (s *site) deleteState(int) func() {
	s.alive.Lock()
	defer s.alive.Unlock()
	if err := os.Remove(s.Path(stateFile)); err != nil {
		s.T.Error(err)
	}
	testkit.Eventually(s.T, "the state is written again", func() bool {
		s.submit(&order{uid: os.Geteuid(), seconds: "0"})
		_, err := os.Stat(s.Path(stateFile))
		return err == nil
	})
	return func() {}
}

// deleteMarkers does to a running job's folder what `rm *` does, but leaves its log.
func (w *world) deleteMarkers(supervisor proc.ID) {
	for _, s := range w.sites {
		s.alive.Lock() // or the job could be lost and begin again meanwhile
		defer s.alive.Unlock()
	}
	freeze(supervisor)
	for _, folder := range openFiles(supervisor.PID) {
		markers, _ := filepath.Glob(folder + "/*.started")
		results, _ := filepath.Glob(folder + "/*.result*")
		if len(markers) == 1 && len(results) == 0 {
			_, _ = os.Remove(markers[0]), os.Remove(folder+"/intact")
		}
	}
}

// damageState flips a bit in each page while no watcher runs, and sees that none
// starts on that. Then it restores the file, and runs repair as the manual says.
func (s *site) damageState(rng *rand.Rand) {
	offset, bit := rng.IntN(10), byte(1)<<rng.IntN(8) // in a page's id or kind
	flip := func() {
		file, err := os.OpenFile(s.Path(stateFile), os.O_WRONLY, 0)
		if err != nil {
			s.T.Fatal(err)
		}
		defer file.Close()
		at := int64(offset)
		for page := range slices.Chunk([]byte(s.Read(stateFile)), os.Getpagesize()) {
			// A page that was never written would need room, which a full disk lacks.
			if strings.Trim(string(page[16:]), "\x00") != "" {
				if _, err := file.WriteAt([]byte{page[offset] ^ bit}, at); err != nil {
					s.T.Fatal(err)
				}
			}
			at += int64(len(page))
		}
	}
	flip()
	s.Refused(3, "gpuwatch repair", "watch")
	flip()
	if r := s.Try("repair"); r.Code != 0 && !strings.Contains(r.Stderr, "no space left") {
		s.T.Errorf("repair: %+v", r)
	}
	s.world.count("fault: state damaged and restored")
}
