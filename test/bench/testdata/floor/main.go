// Floor is the least that a program like gpuwatch can cost. It links the libraries
// that gpuwatch cannot do without, and exits at once. With "watch" it sends a byte to
// a child once a second, and waits for one in return.
package main

import (
	"io"
	"log"
	"os"
	"os/exec"
	"time"

	_ "github.com/NVIDIA/go-nvml/pkg/nvml"
	_ "github.com/expr-lang/expr/vm"
	_ "github.com/redis/go-redis/v9"
	_ "github.com/slack-go/slack"
	_ "github.com/wneessen/go-mail"
	_ "gopkg.in/yaml.v3"
)

func main() {
	switch os.Args[len(os.Args)-1] {
	case "watch":
		log.Fatal(watch())
	case "echo":
		_, _ = io.Copy(struct{ io.Writer }{os.Stdout}, struct{ io.Reader }{os.Stdin}) // with read and write, as the reader does
	}
}

func watch() error {
	child := exec.Command(os.Args[0], "echo")
	requests, err := child.StdinPipe()
	if err != nil {
		return err
	}
	replies, err := child.StdoutPipe()
	if err != nil {
		return err
	}
	for err = child.Start(); err == nil; time.Sleep(time.Second) {
		if _, err = requests.Write([]byte{0}); err == nil {
			_, err = replies.Read(make([]byte, 1))
		}
	}
	return err
}
