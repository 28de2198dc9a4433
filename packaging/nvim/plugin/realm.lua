vim.api.nvim_create_user_command("RealmConnect", function()
  require("realm").connect()
end, { desc = "Follow the workspace's Realm session, and answer its questions" })

vim.api.nvim_create_user_command("RealmTerminal", function(command)
  require("realm").terminal(command.fargs)
end, { nargs = "*", complete = "shellcmd", desc = "Open a terminal in the workspace's Realm session" })
