package redisconn

import (
	"errors"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A topology is the way in which servers are arranged.
type topology int

const (
	single topology = iota
	socket
	sentinel
	cluster
)

// A target is a parsed URL.
type target struct {
	scheme   string
	topology topology
	tls      bool
	// addrs holds host:port pairs, or the path of a socket.
	addrs  []string
	master string
	db     int

	user, password                 string
	sentinelUser, sentinelPassword string
	ca, cert, key                  string
}

// parse is used in place of net/url's and go-redis's, which take one host and
// quote what they refuse. Its errors quote nothing: in a malformed URL, any
// part may be the password.
func parse(raw string) (*target, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(raw), "://")
	t := &target{scheme: scheme, tls: strings.HasPrefix(scheme, "rediss")}
	switch scheme {
	case "redis", "rediss":
	case "unix":
		t.topology = socket
	case "redis+sentinel", "rediss+sentinel":
		t.topology = sentinel
	case "redis+cluster", "rediss+cluster":
		t.topology = cluster
	default:
		return nil, errors.New("it must start with redis://, rediss://, unix://, redis+sentinel:// or redis+cluster://")
	}

	rest, query, _ := strings.Cut(rest, "?")
	hosts, path, _ := strings.Cut(rest, "/")
	if hosts != "" && strings.Contains(path+query, "@") {
		return nil, errEscapes
	}
	if at := strings.LastIndexByte(hosts, '@'); at >= 0 {
		if err := t.setLogin(hosts[:at]); err != nil {
			return nil, err
		}
		hosts = hosts[at+1:]
	}
	if err := t.setHosts(hosts); err != nil {
		return nil, err
	}
	if err := t.setPath(path); err != nil {
		return nil, err
	}
	if err := t.setOptions(query); err != nil {
		return nil, err
	}
	return t, nil
}

var errEscapes = errors.New("in a name or password, write / as %2F, ? as %3F, @ as %40 and % as %25")

// setLogin takes a lone word for the password, as redis-cli does.
func (t *target) setLogin(login string) error {
	user, password, both := strings.Cut(login, ":")
	if !both {
		user, password = "", user
	}
	var userErr, passwordErr error
	t.user, userErr = url.PathUnescape(user)
	t.password, passwordErr = url.PathUnescape(password)
	if userErr != nil || passwordErr != nil {
		return errEscapes
	}
	return nil
}

func (t *target) setHosts(hosts string) error {
	if t.topology == socket {
		if hosts != "" {
			return errors.New("a socket's path is absolute, as in unix:///run/redis/redis.sock")
		}
		return nil
	}
	usualPort := "6379"
	if t.topology == sentinel {
		usualPort = "26379"
	}
	for addr := range strings.SplitSeq(hosts, ",") {
		if !strings.Contains(addr, ":") || strings.HasSuffix(addr, "]") {
			addr += ":" + usualPort
		}
		host, port, _ := net.SplitHostPort(addr) // both are empty on an error
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || host == "" {
			return errors.New("expected HOST or HOST:PORT, with a port from 1 to 65535")
		}
		t.addrs = append(t.addrs, addr)
	}
	if t.topology == single && len(t.addrs) > 1 {
		return errors.New("several hosts need redis+sentinel:// or redis+cluster://")
	}
	return nil
}

func (t *target) setPath(escaped string) error {
	path, err := url.PathUnescape(escaped)
	if err != nil {
		return errEscapes
	}
	switch t.topology {
	case socket:
		if path == "" {
			return errors.New("the socket's path is missing")
		}
		t.addrs, path = []string{"/" + path}, ""
	case sentinel:
		if t.master, path, _ = strings.Cut(path, "/"); t.master == "" {
			return errors.New("the master's name is missing, as in redis+sentinel://HOST,HOST/mymaster")
		}
	}
	return t.setDB(path)
}

func (t *target) setDB(number string) error {
	if number == "" {
		return nil
	}
	db, err := strconv.ParseUint(number, 10, 31)
	switch {
	case err != nil:
		return errors.New("the database must be a number, such as 0")
	case db != 0 && t.topology == cluster:
		return errors.New("a Cluster has only database 0")
	}
	t.db = int(db)
	return nil
}

func (t *target) setOptions(query string) error {
	// A plus sign in a password or a path is meant as one.
	values, err := url.ParseQuery(strings.ReplaceAll(query, "+", "%2B"))
	if err != nil {
		return errEscapes
	}
	var db string
	options := map[string]*string{
		"db": &db, "ca": &t.ca, "cert": &t.cert, "key": &t.key,
		"sentinel_username": &t.sentinelUser, "sentinel_password": &t.sentinelPassword,
	}
	for name := range values {
		if options[name] == nil {
			return errors.New("unknown option; there are db, ca, cert, key, sentinel_username and sentinel_password")
		}
		*options[name] = values.Get(name)
	}
	switch {
	case !t.tls && t.ca+t.cert+t.key != "":
		return errors.New("ca, cert and key need TLS: write rediss in place of redis")
	case (t.cert == "") != (t.key == ""):
		return errors.New("cert and key go together")
	case t.topology != sentinel && t.sentinelUser+t.sentinelPassword != "":
		return errors.New("sentinel_username and sentinel_password need redis+sentinel://")
	}
	return t.setDB(db)
}

// String leaves out the login and the options.
func (t *target) String() string {
	s := t.scheme + "://" + strings.Join(t.addrs, ",")
	if t.master != "" {
		s += "/" + t.master
	}
	switch {
	case t.db == 0:
		return s
	case t.topology == socket:
		return s + "?db=" + strconv.Itoa(t.db)
	}
	return s + "/" + strconv.Itoa(t.db)
}

// secrets returns the passwords, the longer first, since it may contain the other.
func (t *target) secrets() []string {
	secrets := slices.DeleteFunc([]string{t.password, t.sentinelPassword}, func(s string) bool { return s == "" })
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	return secrets
}
