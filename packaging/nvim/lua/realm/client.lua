-- JSON-RPC over `realmctl stdio`, one message on each line.

---@class realm.Client
---@field private job integer
---@field private last_id integer
---@field private waiting table<integer, {on_result: fun(result: table)?, on_error: fun()?}>
---@field private pieces string[] the line that is still arriving
---@field private handlers table<string, fun(params: table)>
local Client = {}
Client.__index = Client

---@param command string[]
---@param handlers table<string, fun(params: table)> for notifications, by method
---@param on_exit fun()
---@return realm.Client
function Client.start(command, handlers, on_exit)
  local self = setmetatable({ last_id = 0, waiting = {}, pieces = {}, handlers = handlers }, Client)
  self.job = vim.fn.jobstart(command, {
    on_stdout = function(_, pieces)
      self:receive(pieces)
    end,
    stderr_buffered = true,
    on_stderr = function(_, lines)
      if lines[1] ~= "" then
        vim.notify(table.concat(lines, "\n"), vim.log.levels.ERROR)
      end
    end,
    on_exit = on_exit,
  })
  return self
end

---Errors are shown to the user.
---@param method string
---@param params table
---@param on_result? fun(result: table)
---@param on_error? fun()
function Client:call(method, params, on_result, on_error)
  self.last_id = self.last_id + 1
  self.waiting[self.last_id] = { on_result = on_result, on_error = on_error }
  local request = { jsonrpc = "2.0", id = self.last_id, method = method, params = params }
  vim.fn.chansend(self.job, vim.json.encode(request) .. "\n")
end

---@param pieces string[] a line ends between each two
function Client:receive(pieces)
  for index, piece in ipairs(pieces) do
    table.insert(self.pieces, piece)
    if index < #pieces then
      local line = table.concat(self.pieces)
      self.pieces = {}
      self:dispatch(vim.json.decode(line, { luanil = { object = true } }))
    end
  end
end

---@private
---@param message table
function Client:dispatch(message)
  local request = self.waiting[message.id] or {}
  self.waiting[message.id or 0] = nil
  if message.error then
    vim.notify("realm: " .. message.error.message, vim.log.levels.ERROR)
  end
  local handler = self.handlers[message.method] or request[message.error and "on_error" or "on_result"]
  if handler then
    handler(message.params or message.result)
  end
end

function Client:stop()
  vim.fn.jobstop(self.job)
end

return Client
