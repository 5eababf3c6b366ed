from crewai import Agent, Crew, Task
from crewai.tools import tool
from tools import TASK, TOOLS

agent = Agent(
    role="support", goal=TASK, backstory="Patient.", llm="gpt-4o", tools=[tool(each) for each in TOOLS]
)
Crew(agents=[agent], tasks=[Task(description=TASK, expected_output="An answer.", agent=agent)]).kickoff()
