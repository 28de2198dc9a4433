# The built-in agent profiles, in the shape of the policy's `profiles`.
# `egressAllow` has what a login and a conversation need. Telemetry and self-updates are turned off
# instead of allowed. `login` must never name a key that makes the agent run or load something.

claude:
  args: ['--settings={"sandbox":{"enabled":false}}']
  unless: [--settings]
  egressAllow: [api.anthropic.com, claude.ai, claude.com, platform.claude.com]
  variables: { CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" }
  login:
    - { file: .claude/.credentials.json, keys: [claudeAiOauth] }
    - { file: .claude.json, keys: [oauthAccount, primaryApiKey, hasCompletedOnboarding] }

codex:
  args: [--sandbox=danger-full-access]
  unless: [-s, --sandbox, --approve-for-me, --full-auto, --yolo, --dangerously-bypass-approvals-and-sandbox]
  egressAllow: [api.openai.com, auth.openai.com, chatgpt.com]
  login:
    - { file: .codex/auth.json, keys: [auth_mode, OPENAI_API_KEY, tokens, last_refresh] }

gemini:
  egressAllow:
    - generativelanguage.googleapis.com
    - cloudcode-pa.googleapis.com
    - oauth2.googleapis.com
    - www.googleapis.com
  variables: { GEMINI_SANDBOX: "false", NO_BROWSER: "true" }
  files:
    .gemini/settings.json: |
      {
        "privacy": { "usageStatisticsEnabled": false },
        "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false }
      }
  login:
    - file: .gemini/oauth_creds.json
      keys: [access_token, refresh_token, id_token, token_type, scope, expiry_date]
    - { file: .gemini/google_accounts.json, keys: [active, old] }
    - { file: .gemini/settings.json, keys: [security/auth/selectedType] }

opencode:
  egressAllow:
    - opencode.ai
    - models.opencode.ai
    - models.dev
    - api.anthropic.com
    - api.openai.com
    - auth.openai.com
    - chatgpt.com
    - generativelanguage.googleapis.com
    - openrouter.ai
  variables: { OPENCODE_DISABLE_AUTOUPDATE: "true" }
  login:
    - file: .local/share/opencode/auth.json
      keys: [opencode, anthropic, openai, google, openrouter]

aider:
  egressAllow:
    - api.anthropic.com
    - api.openai.com
    - api.deepseek.com
    - generativelanguage.googleapis.com
    - openrouter.ai
  variables: { AIDER_CHECK_UPDATE: "false", AIDER_ANALYTICS: "false", LITELLM_LOCAL_MODEL_COST_MAP: "True" }
  login:
    - { file: .aider/oauth-keys.env, keys: [OPENROUTER_API_KEY] }
