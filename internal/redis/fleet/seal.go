package fleet

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
)

// format is the version of all that this package keeps in Redis.
const format = 1

// A sealed record is the format, a random salt, and under AES-GCM the length of
// a JSON header, that header, and a body. The salt gives each record a key of its
// own, because a large fleet would outrun GCM's random nonces within months.
const (
	prefixSize = 1 + 24
	lengthSize = 4
	nonceSize  = 12
)

// A label says what a record is for. Under any other label it does not open.
type label struct{ purpose, from, to string }

func (l label) bytes() []byte { return fmt.Appendf(nil, "%s %q %q", l.purpose, l.from, l.to) }

func (k Key) derive(input []byte) []byte {
	mac := hmac.New(sha256.New, k.secret())
	mac.Write(input)
	return mac.Sum(nil)
}

// fingerprint tells keys apart in public.
func (k Key) fingerprint() string { return hex.EncodeToString(k.derive([]byte("fingerprint"))[:6]) }

func (k Key) cipher(prefix []byte) cipher.AEAD {
	block, _ := aes.NewCipher(k.derive(prefix)) // fails only for another size of key
	aead, _ := cipher.NewGCM(block)             // fails only for another size of block
	return aead
}

// A header is what a record says besides its body.
type header interface {
	registration | stateHeader | postingHeader | message
}

func seal[H header](k Key, l label, h H, body []byte) []byte {
	encoded, _ := json.Marshal(h) // headers hold only strings and integers
	record := make([]byte, prefixSize, prefixSize+lengthSize+len(encoded)+len(body)+aes.BlockSize)
	record[0] = format
	_, _ = rand.Read(record[1:]) // documented never to fail
	record = binary.BigEndian.AppendUint32(record, uint32(len(encoded)))
	record = append(append(record, encoded...), body...)
	prefix, plain := record[:prefixSize], record[prefixSize:]
	return k.cipher(prefix).Seal(prefix, make([]byte, nonceSize), plain, l.bytes())
}

func unseal[H header](k Key, l label, record string) (h H, body []byte, ok bool) {
	if len(record) < prefixSize || record[0] != format {
		return h, nil, false
	}
	sealed := []byte(record[prefixSize:])
	plain, err := k.cipher([]byte(record[:prefixSize])).Open(sealed[:0], make([]byte, nonceSize), sealed, l.bytes())
	if err != nil || len(plain) < lengthSize {
		return h, nil, false
	}
	size, rest := int(binary.BigEndian.Uint32(plain)), plain[lengthSize:]
	if size > len(rest) || json.Unmarshal(rest[:size], &h) != nil {
		return h, nil, false
	}
	if size < len(rest) {
		body = rest[size:]
	}
	return h, body, true
}
