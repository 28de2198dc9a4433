/* Changes a call's address or descriptor under it, and prints whether it met both outcomes.
   Usage: races thread|process connect|sendto|sendmsg|sendmmsg address|descriptor */
#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { RACED = 100 };
static struct sockaddr_un address = {AF_UNIX, "datagram"};
static int unix_socket, other_socket;
static char stack[1 << 16] __attribute__((aligned(16)));

static int disturb(void *swapped) {
    volatile char *first = address.sun_path;
    for (;;) {
        if (!strcmp(swapped, "address")) {
            /* The session's own socket, the host's, and an abstract name. */
            for (int turn = 0; turn < 400; turn++) *first = "Dd\0d"[turn / 100];
        } else {
            dup2(other_socket, RACED);
            dup2(unix_socket, RACED);
        }
    }
    return 0;
}

static long attempt(const char *call) {
    struct iovec data = {"x", 1};
    struct mmsghdr message = {{&address, sizeof address, &data, 1, NULL, 0, 0}, 0};
    if (!strcmp(call, "connect")) return connect(RACED, (void *)&address, sizeof address);
    if (!strcmp(call, "sendto")) return sendto(RACED, "x", 1, 0, (void *)&address, sizeof address);
    if (!strcmp(call, "sendmsg")) return sendmsg(RACED, &message.msg_hdr, 0);
    return sendmmsg(RACED, &message, 1, 0);
}

int main(int argc, char **argv) {
    if (argc != 4) return 1;
    struct sockaddr_un own = {AF_UNIX, "Datagram"};
    unlink(own.sun_path);
    if (bind(socket(AF_UNIX, SOCK_DGRAM, 0), (void *)&own, sizeof own) < 0) return 1;
    unix_socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    other_socket = socket(AF_INET, SOCK_DGRAM, 0);
    dup2(unix_socket, RACED);
    int flags = !strcmp(argv[1], "thread") ? CLONE_THREAD | CLONE_SIGHAND : SIGCHLD;
    if (clone(disturb, stack + sizeof stack, CLONE_VM | CLONE_FILES | flags, argv[3]) < 0) return 1;

    long refused = 0, others = 0;
    for (long round = 0; round < 200 || (round < 2000000 && !(refused && others)); round++) {
        *(attempt(argv[2]) < 0 && errno == EACCES ? &refused : &others) += 1;
        /* Shows the host where a connect has led. */
        if (!strcmp(argv[2], "connect")) send(unix_socket, "x", 1, 0);
    }
    printf("%d %d\n", refused > 0, others > 0);
    return 0;
}
