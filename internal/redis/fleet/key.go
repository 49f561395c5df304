package fleet

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// A Key is the secret that the watchers of one fleet share. Printing it shows
// nothing of it.
type Key struct {
	secret func() []byte // out of the reach of fmt
}

const keySize = 32

// LoadKey reads the key file at path, and makes one if it is missing.
func LoadKey(path string) (Key, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := createKey(path); err != nil {
			return Key{}, fmt.Errorf("fleet key %s: %w", path, err)
		}
	}
	return ReadKey(path)
}

// ReadKey is LoadKey for one who must make nothing.
func ReadKey(path string) (Key, error) {
	key, err := readKey(path)
	if err != nil {
		return Key{}, fmt.Errorf("fleet key %s: %w", path, err)
	}
	return key, nil
}

func readKey(path string) (Key, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a FIFO must not hang
	if err != nil {
		return Key{}, err
	}
	defer file.Close()
	switch info, err := file.Stat(); {
	case err != nil:
		return Key{}, err
	case !info.Mode().IsRegular():
		return Key{}, errors.New("it is not a regular file; name one in store.key_file")
	case info.Mode().Perm()&0o077 != 0:
		return Key{}, fmt.Errorf("others have access to it (mode %04o); run chmod 600 on it", info.Mode().Perm())
	}
	data, err := io.ReadAll(io.LimitReader(file, 1024))
	if err != nil {
		return Key{}, err
	}
	secret, err := hex.DecodeString(string(bytes.TrimSpace(data)))
	if err != nil || len(secret) != keySize {
		return Key{}, fmt.Errorf("it does not hold %d hex digits; copy it again from another host, or delete it to start a new fleet", 2*keySize)
	}
	return Key{func() []byte { return secret }}, nil
}

// createKey publishes the file by a link, so that nobody reads half a key and
// the first of several watchers wins, also over NFS.
func createKey(path string) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(dir, ".key-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	var secret [keySize]byte
	_, _ = rand.Read(secret[:]) // documented never to fail
	_, err = fmt.Fprintf(temp, "%x\n", secret)
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := os.Link(temp.Name(), path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if folder, err := os.Open(dir); err == nil {
		_ = folder.Sync() // not every file system can
		_ = folder.Close()
	}
	return nil
}
