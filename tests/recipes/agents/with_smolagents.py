from smolagents import OpenAIModel, ToolCallingAgent, tool
from tools import TASK, TOOLS

ToolCallingAgent([tool(each) for each in TOOLS], OpenAIModel("gpt-4o"), name="support").run(TASK)
