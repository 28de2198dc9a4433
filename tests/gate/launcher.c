/* Runs a command on a kernel that seems to lack something: launcher WHAT COMMAND... */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static long filter(unsigned number, unsigned action, unsigned flags) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 1),
        BPF_STMT(BPF_RET, action),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {4, code};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
}

static long refuse(unsigned number, unsigned error) {
    return filter(number, SECCOMP_RET_ERRNO | error, 0);
}

/* Realm asks whether Landlock knows a right with a ruleset of that one field. An older kernel says no. */
static long forget_socket_right(void) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_landlock_create_ruleset, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_JUMP(BPF_JMP | BPF_JEQ, sizeof(__u64), 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EINVAL),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {6, code};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program);
}

static int map(const char *file, unsigned id) {
    int fd = open(file, O_WRONLY | O_CLOEXEC);
    return dprintf(fd, "%u %u 1", id, id);
}

/* As a container does: namespaces of its own, and a part of /proc covered. */
static long cover_proc(void) {
    unsigned user = getuid(), group = getgid();
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0) return -1;
    if (write(open("/proc/self/setgroups", O_WRONLY | O_CLOEXEC), "deny", 4) < 0) return -1;
    if (map("/proc/self/uid_map", user) < 0 || map("/proc/self/gid_map", group) < 0) return -1;
    return mount("/dev/null", "/proc/cmdline", NULL, MS_BIND, NULL);
}

int main(int argc, char **argv) {
    const char *what = argc > 2 ? argv[1] : "";
    long result = !strcmp(what, "namespaces") ? refuse(SYS_unshare, EPERM)
        : !strcmp(what, "mount")              ? refuse(SYS_mount, EPERM)
        : !strcmp(what, "landlock")           ? refuse(SYS_landlock_create_ruleset, EOPNOTSUPP)
        : !strcmp(what, "socket-right")       ? forget_socket_right()
        : !strcmp(what, "seccomp")            ? refuse(SYS_seccomp, EINVAL)
        : !strcmp(what, "listener") ? filter(SYS_acct, SECCOMP_RET_USER_NOTIF, SECCOMP_FILTER_FLAG_NEW_LISTENER)
        : !strcmp(what, "proc")     ? cover_proc()
                                    : -1;
    /* The parent stays, to keep the listener open. */
    int status = 0;
    if (result >= 0 && fork() > 0 && wait(&status) > 0) return WEXITSTATUS(status);
    if (result >= 0) execvp(argv[2], argv + 2);
    perror("launcher");
    return 99;
}
