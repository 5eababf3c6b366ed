from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from tools import TASK, TOOLS

goes_on_after_errors = ToolRetryMiddleware(max_retries=0)
agent = create_agent("openai:gpt-4o", TOOLS, name="support", middleware=[goes_on_after_errors])
agent.invoke({"messages": [TASK]})
