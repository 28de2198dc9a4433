# What programs inside Realm may do to this project's files: allow, ask or deny.
# Already built in: .env and key files are denied, git's hooks and config ask,
# and nothing inside can change this file. Try a path: realmctl contract check PATH
version: 1
rules:
  - glob: ".github/workflows/**"
    write: ask
    reason: "CI runs these with the repository's secrets."

  # - glob: "secrets/"
  #   read: deny
  #   write: deny
  #   reason: "These stay with me."
