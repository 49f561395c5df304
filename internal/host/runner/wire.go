package runner

import (
	"encoding/gob"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// maxFiles is the kernel's limit on descriptors in one message.
const maxFiles = 253

// A wire joins a supervisor to the process that started it. The two take
// turns, so the decoder's buffer never swallows the byte that carries descriptors.
type wire struct {
	*net.UnixConn
	out *gob.Encoder
	in  *gob.Decoder
}

// newWire takes over one end of a socket pair.
func newWire(end *os.File) (*wire, error) {
	defer end.Close()
	conn, err := net.FileConn(end)
	if err != nil {
		return nil, err
	}
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, fmt.Errorf("%s is no Unix socket", end.Name())
	}
	return &wire{socket, gob.NewEncoder(socket), gob.NewDecoder(socket)}, nil
}

func (w *wire) send(o order, files []*os.File) error {
	if err := sendFiles(w.UnixConn, files); err != nil {
		return err
	}
	return w.out.Encode(o)
}

func (w *wire) receive() (o order, files []*os.File, err error) {
	if files, err = receiveFiles(w.UnixConn); err == nil {
		err = w.in.Decode(&o)
	}
	return o, files, err
}

func sendFiles(conn *net.UnixConn, files []*os.File) error {
	var rights []byte
	if len(files) > 0 {
		fds := make([]int, len(files))
		for i, file := range files {
			fds[i] = int(file.Fd())
		}
		rights = unix.UnixRights(fds...)
	}
	_, _, err := conn.WriteMsgUnix([]byte{0}, rights, nil)
	runtime.KeepAlive(files)
	return err
}

func receiveFiles(conn *net.UnixConn) ([]*os.File, error) {
	rights := make([]byte, unix.CmsgSpace(4*maxFiles))
	n, length, _, _, err := conn.ReadMsgUnix(make([]byte, 1), rights)
	if err != nil {
		return nil, err
	}
	if n == 0 {
		return nil, io.EOF
	}
	messages, err := unix.ParseSocketControlMessage(rights[:length])
	if err != nil || len(messages) == 0 {
		return nil, err
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	files := make([]*os.File, len(fds))
	for i, fd := range fds {
		files[i] = os.NewFile(uintptr(fd), "received")
	}
	return files, err
}
