package proc

import (
	"os/user"
	"strconv"
	"sync"
)

var userNames sync.Map // uid to name

// UserName returns the account's name, or the number for one that has none.
// Names are remembered, because a look-up may cross the network.
func UserName(uid int) string {
	if name, ok := userNames.Load(uid); ok {
		return name.(string)
	}
	account, err := user.LookupId(strconv.Itoa(uid))
	if err != nil {
		return strconv.Itoa(uid)
	}
	userNames.Store(uid, account.Username)
	return account.Username
}
